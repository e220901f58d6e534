"""Dumps PyTorch's CTC loss and gradient on real speech.

    python examples/wav2vec2_dump.py speech.wav "WHAT WAS SAID" batch.npz
    verify check batch.npz
    verify --input batch.npz

The recording is 16-bit mono WAV. It needs torch, torchaudio and transformers, and downloads the model.
"""

import sys
import wave

import numpy as np
import torch
import torchaudio
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

MODEL = "facebook/wav2vec2-base-960h"
RATE = 16000


def main(recording: str, transcript: str, output: str) -> None:
    with wave.open(recording) as file:
        if (file.getnchannels(), file.getsampwidth()) != (1, 2):
            sys.exit(f"{recording}: expected one channel of 16 bits")
        samples = torch.tensor(np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768).float()
        samples = torchaudio.functional.resample(samples, file.getframerate(), RATE)

    processor, model = Wav2Vec2Processor.from_pretrained(MODEL), Wav2Vec2ForCTC.from_pretrained(MODEL)
    with torch.no_grad():
        logits = model(**processor(samples.numpy(), sampling_rate=RATE, return_tensors="pt")).logits
    print("heard:", processor.batch_decode(logits.argmax(-1))[0])

    targets = torch.tensor([processor.tokenizer(transcript.upper()).input_ids])
    frames, symbols, blank = [logits.shape[1]], [targets.shape[1]], model.config.pad_token_id
    log_probs = logits.requires_grad_().log_softmax(-1).transpose(0, 1)
    loss = torch.nn.functional.ctc_loss(log_probs, targets, torch.tensor(frames), torch.tensor(symbols), blank, "none")
    (grad,) = torch.autograd.grad(loss, logits)
    np.savez(
        output,
        op="ctc",
        blank=blank,
        logits=logits.detach().numpy(),
        targets=targets.numpy(),
        input_lengths=frames,
        target_lengths=symbols,
        loss=loss.detach().numpy(),
        grad=grad.numpy(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
