import hashlib


def sampling_point(identifier: str) -> float:
    """A fixed place in [0, 1). What lies below a rate is sampled, so a 10 % sample is part of every 25 % sample.

    The formula is Langfuse's, so that both pick the same spans.
    """
    digest = hashlib.sha256(b"langfuse:evaluation-sampling:v1\0" + identifier.encode()).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53
