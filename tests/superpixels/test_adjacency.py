from collections import defaultdict

import numpy as np
import pytest
from skimage.color import rgb2lab

from tests.superpixels.pictures import DESCRIBERS, partition, picture


@pytest.mark.parametrize("describe", DESCRIBERS)
@pytest.mark.parametrize(("size", "count"), [((31, 45), 20), ((12, 9), 300), ((1, 30), 5), ((30, 1), 5), ((1, 1), 1)])
def test_edges_are_those_found_by_visiting_every_pixel_side(describe, size, count):
    image, regions = picture(*size), partition(*size, count)
    lab, index = rgb2lab(image.permute(1, 2, 0).numpy()), regions.numpy()
    steps = defaultdict(list)
    for y, x in np.ndindex(size):
        for other in (y + 1, x), (y, x + 1):
            if other[0] < size[0] and other[1] < size[1] and index[other] != index[y, x]:
                steps[tuple(sorted([index[y, x], index[other]]))].append(np.linalg.norm(lab[y, x] - lab[other]) / 100)
    pairs = sorted(steps)

    described = describe(image, regions)
    assert described.edges.shape == (2, len(pairs))
    assert list(map(tuple, described.edges.T.tolist())) == pairs
    assert described.boundary_length.tolist() == [len(steps[pair]) for pair in pairs]
    np.testing.assert_allclose(described.boundary_strength, [np.mean(steps[pair]) for pair in pairs], atol=1e-5)
