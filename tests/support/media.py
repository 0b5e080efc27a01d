"""Files for tests, and their upload as Langfuse's SDKs do it."""

import base64
import hashlib
import io
import os
import struct
import wave
import zlib

MEDIA = "/api/public/media"


def png(size=3000):
    """A picture of noise that has about this many bytes."""
    side = max(int((size / 3) ** 0.5), 1)
    rows = b"".join(b"\0" + os.urandom(3 * side) for _ in range(side))
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(rows, 0),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def wav(seconds=1):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(os.urandom(8000 * seconds))
    return file.getvalue()


def b64(data):
    return base64.b64encode(data).decode()


def uri(data, content_type="image/png"):
    return f"data:{content_type};base64,{b64(data)}"


def media_id(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:22]


def reference(data, content_type="image/png"):
    return f"@@@langfuseMedia:type={content_type}|id={media_id(data)}|source=bytes@@@"


def asking_about(url, text="What is this?"):
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": parts}]


def announcement(data, content_type="image/png", **fields):
    described = {"contentLength": len(data), "sha256Hash": b64(hashlib.sha256(data).digest())}
    return {"contentType": content_type, "field": "input"} | described | fields


def upload(api, data, content_type="image/png", **fields):
    """Return the reference."""
    if url := api.call("POST", MEDIA, announcement(data, content_type, **fields))["uploadUrl"]:
        answer = api.put(url, content=data, headers={"Content-Type": content_type}, auth=None)
        assert answer.status_code == 200, answer.text
    return reference(data, content_type)


def download(api, data):
    """What the store has under the id of these bytes, or None."""
    answer = api.get(f"{MEDIA}/{media_id(data)}")
    assert answer.status_code in (200, 404), answer.text
    return api.get(answer.json()["url"], auth=None).content if answer.is_success else None
