"""transformers' own generate, on the checkpoint as it is."""

import torch

from bench.generation.work import Search, Setup, Tokens
from tests.conformance.reference import load_model


class Peer:
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads_per_replica)
        self.model = load_model(str(setup.folder))

    @torch.inference_mode()
    def generate(self, batch: list[Tokens], search: Search) -> list[Tokens]:
        config = self.model.config
        rows = [torch.tensor(tokens) for tokens in batch]
        pad = torch.nn.utils.rnn.pad_sequence
        ids = pad(rows, batch_first=True, padding_value=config.pad_token_id or 0)
        mask = pad([torch.ones_like(row) for row in rows], batch_first=True)
        sequences = self.model.generate(ids, attention_mask=mask, **search.parameters())
        outputs = sequences[:, 1 if config.is_encoder_decoder else ids.shape[1] :].tolist()
        eos = config.eos_token_id
        return [output[: output.index(eos) + 1] if eos in output else output for output in outputs]
