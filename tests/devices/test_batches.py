import numpy as np

from raycascade.devices import batches


def test_accelerator_batches_are_padded_to_one_size():
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        return 2 * batch

    rows = np.arange(140.0).reshape(70, 2)
    # Any device name but "cpu" takes the accelerator's path.
    assert np.array_equal(batches.run_in_fixed_batches(double, "cpu:0", rows), 2 * rows)
    assert sizes == [64, 64]
