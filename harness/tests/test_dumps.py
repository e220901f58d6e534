"""Dumps as people save them, and files that are not what they claim to be."""

import io
import re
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


FORMATS = ["batch.npz", "batch.h5", "batch.safetensors"]


def without(batch, *names):
    return {name: array for name, array in batch.items() if name not in names}


def flags_in(output):
    return [f"--set {flag}" for flag in re.findall(r"--set ([^\s,;]+)", output)]


@pytest.mark.parametrize("path", FORMATS)
@pytest.mark.parametrize(
    ("standard", "name"), [("grad", "dlogits"), ("grad", "logits.grad"), ("grad", "backward/grad"), ("loss", "per_utt")]
)
def test_an_output_under_another_name_is_refused_with_the_flags_that_decide(verify, path, standard, name):
    batch = pytorch_batch()
    save(path, {**without(batch, standard), name: 2 * batch[standard]})
    mapping, *dismissals = flags_in(verify(f"check {path} {SETTINGS}", status=2))
    assert mapping == f"--set {standard}={name}" and len(dismissals) == 2
    verify(f"check {path} {SETTINGS} {mapping}", status=1)
    for flag in dismissals:
        assert f"not read: {name}" in verify(f"check {path} {SETTINGS} {flag}")
    verify(f"eval {path} -o answer.h5 {SETTINGS}")
    assert name in verify(f"check {path} {SETTINGS} {mapping}x", status=2)


@pytest.mark.parametrize("swapped", [("logits", "grad"), ("grad",)])
def test_a_time_major_gradient_under_another_name(verify, swapped):
    batch = each(lambda array: array.swapaxes(0, 1), swapped)(pytorch_batch())
    save("batch.npz", {**without(batch, "grad"), "dx": batch["grad"]})
    assert "--set grad=dx" in verify(f"check batch.npz {SETTINGS}", status=2)
    verify(f"check batch.npz {SETTINGS} --set grad=dx")


@pytest.mark.parametrize(
    ("absent", "extras"),
    [
        ("loss", {"lr": 1e-3, "step": 7, "loss_scale": 1024.0, "speaker": np.arange(3), "type": "speech"}),
        ("grad", {"mask": np.ones((3, 6, 5), int), "log_probs": np.ones((3, 6, 5)), "fc.weight.grad": np.ones((5, 9))}),
        ("", {"hidden": np.ones((3, 6, 5)), "seconds": np.ones(3), "Loss": 1.0, "grads": np.ones((3, 6, 5))}),
        ("", {"sigma": np.ones(4), "y_hat": 1, "config/zero_infinity": 0, "big_blank_durations": np.array([2, 4])}),
    ],
)
@pytest.mark.parametrize("path", FORMATS[:2])
def test_what_is_unrelated_is_named_and_not_refused(verify, path, absent, extras):
    save(path, {**without(pytorch_batch(), absent), **extras})
    listed = re.search("not read: (.*)", verify(f"check {path} {SETTINGS}"))[1]
    assert set(listed.split(", ")) == set(extras)


def test_a_long_list_is_cut_but_keeps_what_matters(verify):
    save("batch.npz", {**pytorch_batch(), **{f"a{i}": i for i in range(2000)}, "zz_blank_penalty": 1})
    listed = re.search("not read: (.*)", verify(f"check batch.npz {SETTINGS}"))[1]
    assert listed.startswith("zz_blank_penalty") and listed.endswith(" more") and len(listed) < 1000


@pytest.mark.parametrize("name", ["zero_infinty", "Zero_Infinity", "ctc_zero_infinity", "config/zero_infinity"])
def test_a_misnamed_option_is_refused(verify, name):
    save("batch.h5", {**pytorch_batch(), name: True})
    for command in ("check batch.h5", "eval batch.h5 -o answer.h5"):
        flags = flags_in(verify(f"{command} {SETTINGS}", status=2))
        assert flags == ["--set zero_infinity=1", f"--set ignore={name}"]
        for flag in flags:
            verify(f"{command} {SETTINGS} {flag}")


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_a_loss_may_be_an_attribute(verify, reduction):
    batch = pytorch_batch(reduction)
    for name, factor, status in [("loss", 1, 0), ("loss", 2, 1), ("ctc_loss", 1, 2)]:
        with h5py.File("batch.h5", "w") as file:
            file.update(without(batch, "loss"))
            file.attrs.update({name: factor * batch["loss"]}, op="CTC", blank=4, dtype="torch.float32")
        verify(f"check batch.h5 --set reduction={reduction}", status=status)


@pytest.mark.parametrize("path", FORMATS)
def test_a_missing_input_comes_with_the_flag_that_finds_it(verify, path):
    batch = pytorch_batch()
    save(path, {**without(batch, "input_lengths"), "ages": np.arange(3), "frame_counts": batch["input_lengths"]})
    assert flags_in(verify(f"check {path} {SETTINGS}", status=2))[0] == "--set input_lengths=frame_counts"
    verify(f"check {path} {SETTINGS} --set input_lengths=frame_counts")
    save(path, {"blank": 4, **{f"step_100/{name}": array for name, array in batch.items()}})
    assert flags_in(verify(f"check {path}", status=2)) == ["--set group=step_100"]
    verify(f"check {path} --set op=ctc --set group=step_100")


def vast(file, name):
    file.create_dataset(name, (1 << 50,), "f", chunks=(8,))


ODD_DATASETS = {
    "complex or structured": lambda file, name: file.create_dataset(name, data=np.ones(3, "c8")),
    "lzf": lambda file, name: file.create_dataset(name, data=np.ones((9, 9)), compression="lzf"),
    "external link": lambda file, name: file.update({name: h5py.ExternalLink("other.h5", "x")}),
    "opaque": lambda file, name: file.create_dataset(name, data=np.zeros(3, "V1")),
    "vary in length": lambda file, name: file.create_dataset(name, (2,), h5py.vlen_dtype("f")),
    "the limit": vast,
}


@pytest.mark.parametrize("cause", ODD_DATASETS)
def test_an_odd_dataset_matters_only_if_it_is_needed(verify, cause):
    for name, status, words in [("odd", 0, "not read: odd"), ("logits", 2, cause), ("grad", 2, cause)]:
        with h5py.File("batch.h5", "w") as file:
            file.update(without(pytorch_batch(), name))
            ODD_DATASETS[cause](file, name)
        assert words in verify(f"check batch.h5 {SETTINGS}", status=status)
    verify(f"eval batch.h5 -o answer.h5 {SETTINGS}")


def test_odd_entries_block_no_format(verify):
    batch = pytorch_batch()
    odd = {"stft": np.ones(3, "c8"), "when": np.datetime64("2020"), "rows": np.zeros(2, "i4,f4"), "config": {"lr": 1}}
    save("batch.npz", {**batch, **odd})
    assert "not read: config, rows, stft, when" in verify(f"check batch.npz {SETTINGS}")
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    tensors["cache"] = torch.zeros(4, dtype=torch.float8_e4m3fn)
    safetensors.torch.save_file(tensors, "batch.safetensors", {"config": "x" * (2 << 20)})
    assert "not read: cache, config" in verify(f"check batch.safetensors {SETTINGS}")
    with h5py.File("batch.h5", "w") as file:
        file.update(batch, loop=file, nowhere=h5py.SoftLink("/gone"))
        file["g/" * 200 + "x"] = 1
        file["logits"].attrs["units"] = "nats"
    assert "not read: logits/units, loop, nowhere, g/g/" in verify(f"check batch.h5 {SETTINGS}")


def test_opaque_bfloat16_is_read(verify):
    batch = without(pytorch_batch(), "loss", "grad")
    halves = torch.from_numpy(batch["logits"]).bfloat16()
    save("opaque.h5", {**batch, "logits": halves.view(torch.int16).numpy().view("V2")})
    verify(f"eval opaque.h5 -o answer.h5 {SETTINGS}")
    with h5py.File("answer.h5") as answer:
        assert np.array_equal(answer["logits"], halves.float())


def test_a_newer_hdf5_format_is_read_or_gets_advice(shell):
    with h5py.File("batch.h5", "w", libver="latest") as file:
        for name, array in pytorch_batch().items():
            file.create_dataset(name, data=array, compression="gzip")
    assert re.search("PASS|without libver", shell(f"verify check batch.h5 {SETTINGS} || true"))


def test_float_lengths_up_to_one_are_ambiguous(verify):
    batch = pytorch_batch()
    fractions = {"input_lengths": np.float32(batch["input_lengths"] / 6), "target_lengths": batch["target_lengths"] / 2}
    save("batch.npz", {**batch, **fractions})
    assert "--set length_unit=fraction" in verify(f"check batch.npz {SETTINGS}", status=2)
    verify(f"check batch.npz {SETTINGS} --set length_unit=fraction")
    save("batch.npz", {**batch, "input_lengths": np.ones(3), "target_lengths": np.float32(batch["target_lengths"])})
    verify(f"eval batch.npz -o answer.h5 {SETTINGS}", status=2)
    for unit, frames in [("count", 1), ("fraction", 6)]:
        verify(f"eval batch.npz -o answer.h5 {SETTINGS} --set length_unit={unit}")
        with h5py.File("answer.h5") as answer:
            assert list(answer["input_lengths"]) == [frames] * 3 and list(answer["target_lengths"]) == [2, 1, 2]


def test_a_softmax_term_is_no_derivative_for_log_probs(verify):
    save("batch.npz", renamed(pytorch_batch()))
    assert "not the derivative for log_probs; --set normalize=0" in verify(f"check batch.npz {SETTINGS}")
    verify(f"check batch.npz {SETTINGS} --set normalize=0", status=1)


def test_our_own_files_have_nothing_unread(verify, root):
    save("batch.npz", pytorch_batch())
    verify(f"eval batch.npz -o answer.h5 {SETTINGS}")
    assert "not read" not in verify("check answer.h5")
    assert "not read" not in verify("check", root / "harness/tests/version_1/report.h5", status=1)


def torchaudio_batch(reduce=lambda losses, lengths: losses, symbols=(3, 1, 2)):
    torchaudio = pytest.importorskip("torchaudio")
    logits = torch.randn(3, 5, 4, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    given = {"targets": [[1, 1, 2], [2, 0, 0], [1, 2, 0]], "input_lengths": [5, 3, 4], "target_lengths": symbols}
    batch = {name: torch.tensor(values, dtype=torch.int32) for name, values in given.items()}
    losses = torchaudio.functional.rnnt_loss(logits, *batch.values(), 0, reduction="none")
    loss = reduce(losses, batch["target_lengths"])
    batch.update(logits=logits, loss=loss, grad=torch.autograd.grad(loss.sum(), logits)[0])
    return {"op": "rnnt", "blank": 0, **{name: tensor.detach().numpy() for name, tensor in batch.items()}}


MEANS = {
    "mean_batch": lambda losses, lengths: losses.mean(),
    "mean_volume": lambda losses, lengths: losses.sum() / lengths.sum(),
    "mean_per_label": lambda losses, lengths: (losses / lengths).mean(),
}


@pytest.mark.parametrize("reduction", MEANS)
def test_each_mean_passes_only_under_its_name(verify, reduction):
    save("batch.npz", torchaudio_batch(MEANS[reduction]))
    assert f"reduction={reduction}" in verify("check batch.npz", status=2)
    for name in MEANS:
        verify(f"check batch.npz --set reduction={name}", status=0 if name == reduction else 1)
    output = verify("check batch.npz --set reduction=mean", status=0 if reduction == "mean_batch" else 1)
    assert "--set reduction=mean_per_label" in output


def test_an_empty_target_counts_as_in_nemo(verify):
    save("volume.npz", torchaudio_batch(MEANS["mean_volume"], symbols=(3, 0, 2)))
    verify("check volume.npz --set reduction=mean_volume")
    save("label.npz", torchaudio_batch(MEANS["mean_per_label"], symbols=(3, 0, 2)))
    for command in ["check label.npz", "--input label.npz --candidate reference"]:
        output = verify(f"{command} --set reduction=mean_per_label", status=2)
        assert "target_lengths[1] is 0, and mean_per_label divides by 0" in output


BOUNDARY = np.array([[0, 0, 3, 5], [0, 0, 1, 3], [0, 0, 2, 4]])


def with_boundary(batch, name="boundary"):
    return {name: BOUNDARY, **{key: value for key, value in batch.items() if not key.endswith("_lengths")}}


def packed(batch):
    return each(
        lambda x: np.concatenate([x[b, :t, : u + 1].reshape(-1, 6) for b, (_, _, u, t) in enumerate(BOUNDARY)])
    )(batch)


TRANSDUCER_FORMS = {
    "boundary": (with_boundary, ""),
    "boundary_and_lengths": (lambda batch: {**batch, "boundary": BOUNDARY.astype(np.float32)}, ""),
    "boundary_by_another_name": (lambda batch: with_boundary(batch, "limits"), "--set boundary=limits"),
    "unrelated_boundary": (lambda batch: {**batch, "boundary": np.arange(7)}, "--set boundary=none"),
    "packed": (packed, ""),
    "packed_throughout": (lambda batch: {**with_boundary(packed(batch)), "targets": np.array([1, 1, 2, 2, 1, 2])}, ""),
}


@pytest.mark.parametrize("form", TRANSDUCER_FORMS)
def test_a_transducer_form_gives_the_same_verdicts(verify, form):
    change, flags = TRANSDUCER_FORMS[form]
    batch = torchaudio_batch()
    save("batch.npz", change(batch))
    verify(f"check batch.npz {flags}")
    assert f"{batch['loss'][0]:.4f}" in verify(f"--input batch.npz --candidate reference --check accuracy {flags}")
    batch["grad"][2, 3, 1, 4] += 0.01
    save("batch.npz", change(batch))
    assert "grad[2, 3, 1, 4] is" in verify(f"check batch.npz {flags}", status=1)


def test_a_bad_boundary_or_packing_is_named(verify):
    batch = torchaudio_batch()
    rows, bare = packed(batch), with_boundary(batch)
    for arrays, words in [
        ({**bare, "boundary": BOUNDARY + np.array([0, 1, 0, 0])}, "boundary[0, 1] is 1; expected 0"),
        ({**bare, "boundary": BOUNDARY[:, 2:]}, "boundary has shape [3, 2]; expected [B, 4]"),
        ({**bare, "boundary": BOUNDARY * 2}, "5 frames). The rows of boundary are"),
        ({**batch, "boundary": BOUNDARY[::-1]}, "boundary[0, 2] is 2, but target_lengths[0] is 3"),
        ({**batch, "boundary": BOUNDARY[:2]}, "boundary has 2 rows, but target_lengths has shape [3]"),
        (
            {**rows, "input_lengths": np.array([5, 3, 3])},
            "logits has shape [38, 6]; expected [B, T, U+1, V], or if packed 35 rows",
        ),
        ({**rows, "grad": rows["grad"][1:]}, "grad has shape [37, 6]; expected that of the logits, [38, 6]"),
        ({**rows, "input_lengths": np.array([1, 0.6, 0.8])}, "packed logits have no padded length"),
        ({**rows, "layout": "time_major"}, "layout is time_major, but packed"),
    ]:
        save("batch.npz", arrays)
        output = verify("check batch.npz", status=2)
        assert "batch.npz: " in output and words in output


def test_a_small_packed_file_cannot_ask_for_all_memory(verify):
    size = 1_000_000
    lengths = {"input_lengths": np.array([size, 0]), "target_lengths": np.array([0, size])}
    arrays = {"logits": np.zeros((size, 2), np.float16), "targets": np.ones((2, size), np.int8), "loss": np.ones(2)}
    save("batch.npz", {"op": "rnnt", "blank": 0, **lengths, **arrays})
    assert "logits, once padded, has shape [2, 1000000, 1000001, 2]" in verify("check batch.npz", status=2)


@pytest.mark.parametrize(
    ("op", "setting", "probability"),
    [
        # Two frames and no label, so a path is two blanks of one frame or one of two. All classes are equally likely.
        ("tdt", "durations=1,2", (1 / 4) ** 2 + 1 / 4),
        ("tdt", "durations=[1,3]", (1 / 4) ** 2),
        ("rnnt_multi_blank", "big_blank_durations=2", (1 / 4) ** 2 + 1 / 4),
    ],
)
def test_durations_may_be_listed_beside_packed_logits(verify, op, setting, probability):
    arrays = {"logits": np.zeros((2, 4)), "targets": np.zeros((1, 0), int), "boundary": np.array([[0, 0, 0, 2]])}
    save("batch.npz", {"op": op, "blank": -1, "loss": -np.log([probability]), **arrays})
    verify(f"check batch.npz --set {setting}")
    assert "2.5 is no whole number" in verify(f"check batch.npz --set {setting.split('=')[0]}=1,2.5", status=2)


def test_a_forced_alignment_is_not_judged(verify):
    inputs = {name: array for name, array in pytorch_batch().items() if name not in ("loss", "grad")}
    save("batch.npz", {**inputs, "alignment": np.zeros((3, 6), int)})
    assert "a forced alignment is not judged" in verify(f"check batch.npz {SETTINGS}", status=2)
