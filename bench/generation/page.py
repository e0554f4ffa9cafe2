"""The text around the tables of bench/results/generation.md."""

PAGE = """\
# Generation

## Four beams

Milliseconds for each request, which with many clients is the total time over the number of
requests. The speed-up is over the fastest peer.

{beams}

The work behind those times: each engine's output tokens, and in brackets how many of its outputs
are the same as beamd's. In int8 each engine rounds in its own way, so lengths differ a little.

{work}

## Greedy

{greedy}

## AVX2

Four beams, with `--isa avx2` for beamd, and for CTranslate2 `CT2_FORCE_CPU_ISA`,
`ONEDNN_MAX_CPU_ISA` and `MKL_ENABLE_INSTRUCTIONS`.

{avx2}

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

The peak and the bandwidth are the best that `beamd run --profile` measured just before beamd's
turns. Where the bandwidth rose in between, or some weights stayed in the cache, a share can pass
100%.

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

The fastest that the trials found. Those use t5-small for the small models, and nllb-600m for the
large.

{settings}
"""
