"""Times a converted GPT-2 in CTranslate2's int8. Run it with and without the preload."""

import argparse
import re
import timeit
from pathlib import Path

import ctranslate2

PROMPT, GENERATED, ROUNDS = 256, 32, 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder that ct2-transformers-converter wrote")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    model = ctranslate2.Generator(
        arguments.model, compute_type="int8", intra_threads=arguments.threads
    )
    text = (Path(__file__).parents[1] / "LICENSE").read_text()
    # This is how GPT-2's vocabulary marks the start of a word.
    prompt = ["\u0120" + word for word in re.findall(r"\b[a-z]+\b", text)[:PROMPT]]

    def score() -> None:
        model.score_batch([prompt])

    def generate() -> None:
        model.generate_batch([prompt[:2]], min_length=GENERATED, max_length=GENERATED)

    for name, tokens, call in ("prompt", PROMPT, score), ("decoding", GENERATED, generate):
        print(f"{name}: {tokens / min(timeit.repeat(call, number=1, repeat=ROUNDS)):.0f} tokens/s")


if __name__ == "__main__":
    main()
