"""Times a converted GPT-2 or Whisper in CTranslate2's int8. Run it with and without the preload."""

import argparse
import re
import timeit
from collections.abc import Callable
from pathlib import Path

import ctranslate2

PROMPT, GENERATED, ROUNDS = 256, 32, 4


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=ROUNDS))


def time_gpt2(folder: str, threads: int) -> None:
    model = ctranslate2.Generator(folder, compute_type="int8", intra_threads=threads)
    text = (Path(__file__).parents[1] / "LICENSE").read_text()
    # This is how GPT-2's vocabulary marks the start of a word.
    prompt = ["\u0120" + word for word in re.findall(r"\b[a-z]+\b", text)[:PROMPT]]

    def generate() -> None:
        model.generate_batch([prompt[:2]], min_length=GENERATED, max_length=GENERATED)

    print(f"prompt: {PROMPT / seconds(lambda: model.score_batch([prompt])):.0f} tokens/s")
    print(f"decoding: {GENERATED / seconds(generate):.0f} tokens/s")


def time_whisper(folder: str, threads: int, speech: str) -> None:
    from faster_whisper import WhisperModel, decode_audio

    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads)
    audio, texts = decode_audio(speech), []

    def transcribe() -> None:
        segments, _ = model.transcribe(audio, temperature=0)
        texts.append("".join(segment.text for segment in segments))

    print(f"transcription: {seconds(transcribe):.3f} s:{texts[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder that ct2-transformers-converter wrote")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--speech", help="a recording for Whisper to transcribe")
    arguments = parser.parse_args()
    if arguments.speech:
        time_whisper(arguments.model, arguments.threads, arguments.speech)
    else:
        time_gpt2(arguments.model, arguments.threads)


if __name__ == "__main__":
    main()
