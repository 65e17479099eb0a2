import os
import subprocess
import sys
import threading

import pytest
import torch

from jointseg.kernels import serial_torch, spread, thread_count


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [0, 1, 2, 100])
@pytest.mark.parametrize("shares_per_thread", [1, 4])
def test_shares_cover_the_range_once_and_in_order(count, shares_per_thread):
    shares = spread(range, count, shares_per_thread=shares_per_thread)
    assert [i for share in shares for i in share] == list(range(count))


def test_shares_run_at_once_on_as_many_threads_as_torch_has():
    everyone = threading.Barrier(3, timeout=20)
    assert sorted(spread(lambda start, stop: everyone.wait(), 10)) == [0, 1, 2]


def test_an_error_in_any_share_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        spread(lambda start, stop: 1 / (stop - 9), 9)


def test_serial_torch_leaves_its_threads_to_the_kernels_and_then_takes_them_back():
    with serial_torch(), serial_torch():
        assert (torch.get_num_threads(), thread_count()) == (1, 3)
    assert torch.get_num_threads() == 3


AFTER_FORK = """
import os, threading, torch
from jointseg.kernels import spread
torch.set_num_threads(2)
def meet():
    both = threading.Barrier(2, timeout=20)
    spread(lambda start, stop: both.wait(), 2)
meet()
child = os.fork()
meet()
if child:
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_gets_workers_of_its_own():
    subprocess.run([sys.executable, "-c", AFTER_FORK], check=True, timeout=60)
