from jointseg.kernels import compiling, kernel


def successor(number):
    return number + 1


def test_a_cached_kernel_is_reused_until_a_shared_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "__file__", str(tmp_path / "kernels" / "compiling.py"))
    monkeypatch.setattr(compiling, "_shared_digest", compiling._shared_digest.__wrapped__)
    (tmp_path / "kernels").mkdir()

    def comes_from_cache(shared_code):
        (tmp_path / "kernels" / "lanes.py").write_text(shared_code)
        compiled = kernel(successor)
        assert compiled(1) == 2
        return bool(compiled.stats.cache_hits)

    assert [comes_from_cache(code) for code in ("old", "old", "new", "new")] == [False, True, False, True]
