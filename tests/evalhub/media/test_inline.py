import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.lib.text import decode
from evalhub.media.inline import Restorer
from evalhub.media.references import references_in
from evalhub.media.spans import _Taker
from evalhub.traces.ingest.otlp import Span
from tests.support.media import b64, png, uri, wav

pytestmark = pytest.mark.without_database

PICTURE, NOISE = png(), bytes(range(251)) * 7
WRITERS = [
    str,
    json.dumps,
    lambda value: json.dumps(json.dumps(value)),
    lambda value: json.dumps(value).replace("/", "\\/"),
    lambda value: json.dumps(value).replace("+", "\\u002B"),
    lambda value: json.dumps(value).replace("=", "\\u003d"),
]


def take(value):
    """What is stored, and what a reader gets back for it."""
    taker, attributes = _Taker(lambda data, content_type: data), {"input": value}
    taker.take_from(Span("t", "s", "", "", 0, 0, False, "", attributes, [], {}, "", ""), attributes)
    restorer = Restorer(lambda media_id, limit: taker.uploads[media_id].data, 2**30)
    return attributes["input"], restorer.restore


@pytest.mark.parametrize("write", WRITERS[1:])
@pytest.mark.parametrize(
    ("part", "content_type"),
    [
        ({"type": "image_url", "image_url": {"url": uri(PICTURE)}}, "image/png"),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64(PICTURE)}}, "image/png"),
        ({"inline_data": {"mime_type": "audio/pcm", "data": base64.urlsafe_b64encode(NOISE).decode()}}, "audio/pcm"),
        ({"type": "input_audio", "input_audio": {"data": b64(wav()), "format": "wav"}}, "audio/wav"),
        ({"type": "blob", "mime_type": "video/mp4", "content": b64(NOISE).rstrip("=")}, "video/mp4"),
        ({"type": "text", "text": f"看 ![a]({uri(NOISE, 'audio/webm')})\nhere"}, "audio/webm"),
    ],
    ids=["openai", "anthropic", "gemini", "audio", "otel", "markdown"],
)
def test_each_providers_base64_is_taken_out_and_comes_back_as_it_was_written(part, content_type, write):
    sent = write([{"role": "user", "content": [part]}])

    stored, restore = take(sent)

    assert [one.content_type for one in references_in(stored)] == [content_type]
    assert len(stored) < 400
    assert restore(stored) == sent
    assert restore(json.loads(stored)) == json.loads(sent)


@pytest.mark.parametrize(
    "value",
    [{"type": "thinking", "signature": b64(NOISE)}, {"embedding": b64(NOISE)}, "ACGT" * 1000, uri(png(100))],
    ids=["signature", "embedding", "letters", "small"],
)
def test_what_is_no_large_file_stays(value):
    assert take(json.dumps(value))[0] == json.dumps(value)


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            [
                b64(PICTURE),
                uri(PICTURE),
                uri(NOISE, "audio/webm;codecs=opus"),
                "data:a/b;base64,",
                "A" * 511,
                *'\\/=+-_"\n@é',
            ]
        )
        | st.integers(1000, 1100).map(lambda length: uri(PICTURE)[:length]),
        max_size=6,
    ),
    st.sampled_from(WRITERS),
)
def test_any_text_comes_back_exactly_and_json_stays_json(pieces, write):
    sent = write("".join(pieces))

    stored, restore = take(sent)

    assert restore(stored) == sent
    if write is not str:
        assert decode(restore(json.loads(stored))) == decode(json.loads(sent))
