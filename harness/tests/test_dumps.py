"""Dumps as people save them, and files that are not what they claim to be."""

import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch


def pytorch_batch(reduction="none", frames=6):
    logits = torch.randn(3, frames, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    batch = {
        "targets": torch.tensor([[1, 2], [3, -1], [0, 1]]),
        "input_lengths": torch.tensor([frames, 2, 3]),
        "target_lengths": torch.tensor([2, 1, 2]),
    }
    loss = torch.nn.functional.ctc_loss(logits.log_softmax(-1).transpose(0, 1), *batch.values(), 4, reduction)
    batch.update(logits=logits, loss=loss, grad=torch.autograd.grad(loss.sum(), logits)[0])
    return {name: tensor.detach().numpy() for name, tensor in batch.items()}


def save(path, arrays):
    if path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            for name, array in arrays.items():
                file[name] = array
    elif path.endswith(".safetensors"):
        safetensors.torch.save_file(
            {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays.items()}, path
        )
    else:
        (np.savez_compressed if "compressed" in path else np.savez)(path, **arrays)


def each(change, names=("logits", "grad")):
    return lambda batch: {name: change(array) if name in names else array for name, array in batch.items()}


def renamed(batch):
    names = {"logits": "log_probs", "targets": "labels", "input_lengths": "logit_lengths", "grad": "grads"}
    batch = {**batch, "logits": torch.from_numpy(batch["logits"]).log_softmax(-1).numpy()}
    return {names.get(name, name): array for name, array in batch.items()}


SETTINGS = "--set op=ctc --set blank=-1"
FORMS = {
    "plain.npz": dict,
    "plain.h5": dict,
    "plain.safetensors": dict,
    "compressed.npz": dict,
    "big_endian.npz": each(lambda array: array.astype(array.dtype.newbyteorder(">")), ("logits", "targets", "loss")),
    "big_endian.h5": each(lambda array: array.astype(array.dtype.newbyteorder(">")), ("logits", "targets", "loss")),
    "fortran.npz": each(np.asfortranarray, ("logits", "grad", "targets")),
    "narrow_integers.npz": each(lambda array: array.astype(np.uint8), ("targets", "input_lengths")),
    "time_major.safetensors": each(lambda array: array.swapaxes(0, 1)),
    "concatenated.npz": each(lambda array: array[array >= 0], ("targets",)),
    "other_names.npz": renamed,
}


@pytest.mark.parametrize("path", FORMS)
def test_a_form_gives_the_same_verdicts(verify, path):
    batch = pytorch_batch()
    save(path, FORMS[path](batch))
    assert f"{batch['loss'][0]:.4f}" in verify(f"check {path} {SETTINGS}")
    batch["grad"][2, 1, 3] += 0.01
    save(path, FORMS[path](batch))
    assert "grad[2, 1, 3] is" in verify(f"check {path} {SETTINGS}", status=1)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_reduced_loss_needs_its_reduction(verify, reduction):
    batch = pytorch_batch(reduction)
    save("batch.npz", {**batch, "op": "ctc", "blank": 4})
    assert "--set reduction=sum" in verify("check batch.npz", status=2)
    verify(f"check batch.npz --set reduction={reduction}")
    save("batch.npz", {**batch, "op": "ctc", "blank": 4, "loss": batch["loss"] * 1.001})
    assert "the reduced loss is wrong" in verify(f"check batch.npz --set reduction={reduction}", status=1)


def test_what_is_ambiguous_is_not_guessed(verify):
    save("square.npz", pytorch_batch(frames=3))
    assert "--set op=" in verify("check square.npz", status=2)
    assert "--set blank=" in verify("check square.npz --set op=ctc", status=2)
    assert "--set layout=" in verify(f"check square.npz {SETTINGS}", status=2)
    verify(f"check square.npz {SETTINGS} --set layout=batch_major")
    save("raw.npz", {"log_probs" if name == "logits" else name: array for name, array in pytorch_batch().items()})
    assert "--set normalize=" in verify(f"check raw.npz {SETTINGS}", status=2)


def test_two_dumps_say_which_side_is_wrong(verify):
    batch = pytorch_batch()
    save("cpu.npz", batch)
    for change, status, words in [
        ({"loss": np.nextafter(batch["loss"], 100)}, 0, "Both are within rounding"),
        ({"loss": 0 * batch["loss"]}, 1, "gpu.npz is wrong; cpu.npz is within rounding"),
        ({"input_lengths": np.array([6, 2, 4])}, 2, "input_lengths[2] is 3 in one and 4 in the other"),
    ]:
        save("gpu.npz", {**batch, **change})
        assert words in verify(f"check cpu.npz gpu.npz {SETTINGS}", status=status)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": np.array([[1, 2], [1 << 40, 0], [0, 1]])}, "targets[1, 0] is 1099511627776"),
        ({"input_lengths": np.array([6, 7, 3])}, "input_lengths[1] is 7"),
        ({"target_lengths": np.array([2, 1])}, "target_lengths has shape [2]"),
        ({"grad": np.zeros((3, 6, 4))}, "grad has shape [3, 6, 4]"),
        ({"targets": np.array([[1, 2], [3], [0, 1]], object)}, "pickled"),
    ],
)
def test_bad_input_is_named(verify, change, message):
    save("bad.npz", {**pytorch_batch(), **change})
    output = verify(f"check bad.npz {SETTINGS}", status=2)
    assert "bad.npz: " in output and message in output


@pytest.mark.parametrize("path", ["cut.npz", "cut.h5", "cut.safetensors"])
@pytest.mark.parametrize("share", [0, 0.1, 0.95])
def test_a_truncated_file_is_refused(verify, path, share):
    save(path, pytorch_batch())
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole[: int(share * len(whole))])
    assert f"{path}: " in verify(f"check {path} {SETTINGS}", status=2)


def test_a_damaged_element_fails_its_checksum(verify):
    batch = pytorch_batch()
    save("batch.npz", batch)
    Path("batch.npz").write_bytes(Path("batch.npz").read_bytes().replace(batch["logits"].tobytes()[:4], b"\0\0\0\0"))
    assert "logits: the data is" in verify(f"check batch.npz {SETTINGS}", status=2)


def test_a_pytorch_pickle_gets_the_lines_that_convert_it(verify):
    torch.save({name: torch.from_numpy(array) for name, array in pytorch_batch().items()}, "batch.pt")
    exec("\n".join(line.strip() for line in verify("check batch.pt", status=2).splitlines()[1:]), {})
    verify(f"check batch.npz {SETTINGS}")


@pytest.mark.parametrize("trick", ["link", "storage", "virtual", "cycle"])
def test_hdf5_never_leads_to_another_file(verify, trick):
    save("other.h5", pytorch_batch())
    with h5py.File("batch.h5", "w") as file:
        if trick == "link":
            file["logits"] = h5py.ExternalLink("other.h5", "logits")
            file["targets"] = h5py.SoftLink("/logits")
        elif trick == "storage":
            file.create_dataset("logits", (4,), "f", external=[("other.h5", 0, 16)])
        elif trick == "virtual":
            file.create_virtual_dataset("logits", h5py.VirtualLayout((4,), "f"))
        else:
            file["loop"] = file
    assert ("nested" if trick == "cycle" else "not followed") in verify(f"check batch.h5 {SETTINGS}", status=2)


@pytest.mark.parametrize("size", [1 << 27, 1 << 60])
def test_a_size_past_the_file_is_refused_in_bounded_memory(shell, size):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (size,)})
    with zipfile.ZipFile("vast.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logits.npy", header.getvalue())
    with h5py.File("vast.h5", "w") as file:
        file.create_dataset("logits", (size,), "f8", chunks=(1024,))
    for path in ("vast.npz", "vast.h5"):
        assert f"logits: it has shape [{size}]" in shell(f"ulimit -v 500000; verify check {path}", status=2)


def test_eval_never_overwrites_its_input(verify):
    save("batch.h5", pytorch_batch())
    assert "also an input" in verify(f"eval batch.h5 -o ./batch.h5 {SETTINGS}", status=2)
