"""Time the engine's prefill against one bare forward pass of the same model on the same tokens."""

import argparse
import statistics
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from attncompress.engine import LocalReader
from attncompress.engine.encoding import Encoder
from attncompress.reading import Passage, Prompt
from attncompress.settings import load_settings
from benchmarks.engine_common import runs_in


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    (run,) = runs_in([options.run]).values()
    reader = LocalReader(load_settings(device="cpu"))
    info = reader.info()
    text = "".join(output.text for output in run.history.outputs)
    passages = (Passage("user", text[: reader.token_starts([text])[0][options.tokens]]),)
    ids = torch.from_numpy(Encoder(AutoTokenizer.from_pretrained(info.name)).encode(passages).ids).long()[None]
    logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(info.name, dtype=info.dtype)

    def bare():
        with torch.inference_mode():
            model(ids, use_cache=False)

    ratios = []
    for pair in range(options.pairs):
        prompt = Prompt(passages, log_probs=True, conversation=f"unseen {pair}")
        plain, engine = cpu_seconds(bare), cpu_seconds(lambda prompt=prompt: reader.read(prompt))
        ratios.append(engine / plain)
        print(f"{ids.shape[1]} tokens: bare {plain:.2f} CPU s, engine {engine:.2f} CPU s", flush=True)
    print(f"median ratio {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
