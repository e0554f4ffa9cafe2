"""The text around the tables of a page of results."""

import re

KEPT = "These figures are from an earlier build.\n\n"
PAGE = """\
# Generation

{machine_used}

## Four beams

Milliseconds for each request, which with many clients is the total time over the number of
requests: the median turn, half the range of the turns, and in brackets their number. The speed-up
is over the fastest peer. Its worst sets that peer's best turn against beamd's worst, and its best
the reverse.

{beams}

The work behind those times: each engine's output tokens, and in brackets the mean share of an
output's tokens that match ONNX Runtime's in fp32. In int8 each engine rounds in its own way, so
lengths differ a little.

{work}

## Greedy

{greedy}

## Random arrivals

Requests arrive as a Poisson process at 70% of the fastest peer's throughput with many clients.
Whenever the peer is free it takes all that waits as one batch, up to that number of clients. The
large models are measured in int8 only.

{arrivals}

## Streaming

Medians of the time to the first text of a stream, and to its end, with four beams and one client.

{streaming}

## int8 quality

chrF, by sacreBLEU, of each engine's int8 translations against the fp32 ones, with four beams.

{quality}

## Memory

Resident MB after the runs with four beams. A peer's figure leaves out Python's own memory.

{memory}

## Loading

bart-large-cnn from a warm disk. beamd's time runs from starting the program to its ready probe, and
includes quantising. CTranslate2's is its constructor alone, on a copy converted to that precision.

{loading}

## Roofline

The roofline is the least time that the machine allows. A pass over some weights takes at least the
larger of their bytes over the bandwidth, and two operations for each weight and row over the peak.
Attention takes at least the larger of its cached keys' and values' bytes over the bandwidth, and
four operations for each query, key and unit of width over the fp32 peak. The roofline adds one pass
of both for the input and one for each step, with concurrent requests sharing steps. It leaves out
norms, search and any step past the end of the best sequence.

The peak and the bandwidth are what `beamd run --profile` measured just before the
turns. A share can pass 100% where the bandwidth rose in between, where some weights stayed in the
cache, and in fp32, where most of the output layer is only estimated.

{roofline}

A weight is one byte in int8. In fp32 it is four, or two if its whole tensor is exact in 16 bits. A
token's key and value each have the attention width, summed over the layers, at two bytes a number
in int8 and four in fp32.

{weights}

## Scaling

One request to t5-small. Time grows no faster than the work where its share of the roofline does not
fall.

{scaling}

## The peers' settings

The fastest that the trials found. Those use nllb-600m for the large models, gpt2 for itself with
one client, and otherwise t5-small.

{settings}

## Method

Each of beamd's clients sends its next request when it has an answer. A peer gets all the inputs at
once, sorted by length and cut into batches of like work, on average as large as the number of
clients. Inputs are taken at even quantiles of length, from pages on which nothing was tuned.

| Model | Weights | Input | Output | Many clients |
| --- | --- | --- | --- | --- |
| t5-small, flan-t5-small | published | sentences, into German | up to 128 tokens | 16 |
| opus-mt | random | ids, as long as those sentences | 32 tokens | 16 |
| nllb-600m | random | ids, as long as those sentences | 32 tokens | 4 |
| bart-large-cnn | published | articles of up to 400 words | by the checkpoint's settings | 4 |
| gpt2 | published | paragraphs' first 24 tokens, so no peer pays for padding | 32 tokens | 16 |

opus-mt and nllb-600m are the architectures of opus-mt-en-de and nllb-200-distilled-600M with seeded
random weights, which need all 32 bits.

Each engine has a process of its own, and a warm-up. transformers, far the slowest, has one turn,
and meets many clients on t5-small only.

| Peer | Model | Search | int8 |
| --- | --- | --- | --- |
| CTranslate2 | its own converter | its own | its own |
| ONNX Runtime | our export, with a cache | our numpy loop | `quantize_dynamic`, 7 bits by channel |
| OpenVINO | the same, with a stateful cache | our numpy loop | 8-bit weights, in NNCF's form |
| transformers | the checkpoint | `generate` | none |

- The export joins the query, key and value projections, computes cross-attention's keys and values
  once for all of a request's beams, and drops finished requests from the batch.
- OpenVINO's fp32 is held to fp32, cache included, since it would otherwise choose bf16.
- All engines search with `early_stopping: true`, which is nearest to CTranslate2's only rule.
  CTranslate2's search is not exactly that of transformers, so some of its outputs differ.
- A peer's [settings](#the-peers-settings) are found by changing one at
  a time and keeping what is faster: threads within or across batches, full or half batches,
  CTranslate2's matrix library, packing and OpenMP library, and OpenVINO's int8 activations.
"""


def page_of(tables: dict[str, str], earlier: str = "") -> str:
    """A section with no results is kept from the `earlier` page, or else left out."""
    bodies = dict(section.partition("\n\n")[::2] for section in earlier.split("\n## "))
    sections = []
    for section in PAGE.split("\n## "):
        title = section.partition("\n")[0]
        if all(tables[name] for name in re.findall(r"{(\w+)}", section)):
            sections.append(section.format(**tables))
        elif title in bodies:
            sections.append(f"{title}\n\n{KEPT}{bodies[title].removeprefix(KEPT)}")
    return "\n## ".join(sections)
