import io
import random
import struct
import zipfile

import numpy as np
import pytest
from programs import random_tensor
from safetensors.numpy import save_file
from support import CORPUS, needs_corpus

import relay
from relay.ir import dtypes
from relay.ir.files import replacing
from relay.runtime.tensor_files import save_tensors

TENSORS = {f"größe.{dtype}": random_tensor(random.Random(dtype), dtype) for dtype in dtypes.RUNNABLE}
NATIVE = {name: np.array(array) for name, array in TENSORS.items() if array.dtype.type.__module__ == "numpy"}
WRITERS = {
    ".npz": lambda path, tensors: np.savez_compressed(path, **tensors),
    ".safetensors": lambda path, tensors: save_file(tensors, path),
    ".params": lambda path, tensors: path.write_bytes(relay.save_param_dict(tensors)),
}


def contents(tensors):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in tensors.items()}


@pytest.mark.parametrize("suffix", WRITERS)
def test_reading(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"t{suffix}", NATIVE)
    assert contents(relay.load_tensors(path)) == contents(NATIVE)


def test_every_dtype_survives_our_own_files(tmp_path):
    save_tensors(tmp_path / "t.npz", TENSORS)
    assert contents(relay.load_tensors(tmp_path / "t.npz")) == contents(TENSORS)
    assert contents(relay.load_param_dict(relay.save_param_dict(TENSORS))) == contents(TENSORS)


def test_the_bytes_of_a_params_file():
    expected = struct.pack("<4Q1sQ", 0xF7E58D4F05049CB7, 0, 1, 1, b"w", 1)
    expected += struct.pack("<QQiiiBBHqqq4h", 0xDD5E40F096B4A13F, 0, 1, 0, 2, 0, 16, 1, 2, 2, 8, 1, 3, 2, 4)
    assert relay.save_param_dict({"w": np.int16([[1, 2], [3, 4]]).T}) == expected


@needs_corpus
def test_tvms_params_file_is_written_again_byte_for_byte():
    data = (CORPUS / "models" / "small_convnet_params.params").read_bytes()
    assert relay.save_param_dict(relay.load_param_dict(data)) == data


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_cut_anywhere_is_refused(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"t{suffix}", {"a": np.arange(6.0), "b": np.ones((2, 2), np.int8)})
    data = path.read_bytes()
    for length in range(0, len(data), 3):
        (cut := tmp_path / f"{length}{suffix}").write_bytes(data[:length])
        with pytest.raises(relay.RelayError, match=r"cut short|empty|does not start"):
            relay.load_tensors(cut)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_damaged_file_gives_a_relay_error_or_tensors(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"t{suffix}", {"a": np.arange(6.0)})
    data, refused = path.read_bytes(), 0
    for at in range(len(data)):
        (changed := tmp_path / f"{at}{suffix}").write_bytes(data[:at] + bytes([data[at] ^ 0x49]) + data[at + 1 :])
        try:
            relay.load_tensors(changed)
        except relay.RelayError:
            refused += 1
    assert refused > 30


def test_an_npz_is_neither_unpickled_nor_believed_about_its_size(tmp_path):
    np.savez(tmp_path / "objects.npz", a=np.array([{}]))
    with pytest.raises(relay.RelayError, match="pickle"):
        relay.load_tensors(tmp_path / "objects.npz")
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (2**30,)}
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with pytest.raises(relay.RelayError, match="a: the data is cut short"):
        relay.load_tensors(tmp_path / "huge.npz")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
