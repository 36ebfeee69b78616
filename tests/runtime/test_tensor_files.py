import io
import random
import re
import shutil
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from programs import random_tensor
from safetensors.numpy import save_file
from support import CORPUS, needs_corpus, run_python

import relay
from relay.ir import dtypes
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


def test_raw_bytes_are_little_endian_and_in_rows(tmp_path):
    save_tensors(tmp_path / "t.BIN", {"out0": np.int16([[1, 2], [3, 4]]).T})
    assert (tmp_path / "t.BIN").read_bytes() == struct.pack("<4h", 1, 3, 2, 4)
    for name, tensors in ("two.bin", TENSORS), ("t.csv", {"out0": np.ones(1)}):
        with pytest.raises(relay.RelayError, match=name):
            save_tensors(tmp_path / name, tensors)
        assert not (tmp_path / name).exists()


@pytest.mark.skipif(not shutil.which("gcc"), reason="there is no C compiler")
@pytest.mark.parametrize(("compiler", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_a_c_header_holds_every_bit(tmp_path, compiler, standard):
    extremes = {
        "*/ #error": np.int64([-(2**63), 2**63 - 1]),
        "?? #error": np.uint64([2**64 - 1]),
        "int": np.int32([-(2**31)]),
        "INT_size": np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-45, 3.4028235e38, 1e16, 100, 0.1]),
        "scalar": np.float64(5e-324),
        "empty": np.zeros((0, 3), "int8"),
    }
    tensors = {name: tensor for name, tensor in TENSORS.items() if not name.endswith(".int4")} | extremes
    save_tensors(header := tmp_path / "1 *.h", tensors)
    names = re.findall(r"^static const \w+ (\w+)", header.read_text(), re.MULTILINE)
    writes = "".join(f"fwrite({name}, sizeof *{name}, {name.upper()}_SIZE, stdout);" for name in names)
    source = f'#include "{header}"\n#include "{header}"\n#include <stdio.h>\nint main(void) {{ {writes} }}\n'
    flags = ["-x", compiler, f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o", tmp_path / "show"]
    subprocess.run(["gcc", *flags, "-"], input=source.encode(), check=True)
    assert subprocess.check_output([tmp_path / "show"]) == b"".join(tensor.tobytes() for tensor in tensors.values())


@pytest.mark.parametrize("suffix", ["params", "safetensors"])
def test_loaded_weights_outlive_their_file(suffix, tmp_path):
    save_tensors(path := tmp_path / f"w.{suffix}", {"weight_0": np.ones(5000, "float32")})
    script = f"import relay; w = relay.load_tensors('{path}'); open('{path}', 'wb'); print(w['weight_0'].sum())"
    assert run_python("-c", script).stdout == "5000.0\n"


@pytest.mark.parametrize("record", [[("float32", "<i4")], [("int32", "<f4")], [("bfloat16", "<f2")], [("a", "<f4")]])
def test_records_are_not_taken_for_numbers(record, tmp_path):
    np.savez(tmp_path / "w.npz", x=np.ones(2, record))
    with pytest.raises(relay.RelayError, match="records"):
        relay.load_tensors(tmp_path / "w.npz")
