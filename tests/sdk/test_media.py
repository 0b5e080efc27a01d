import json

import pytest
from langfuse.media import LangfuseMedia

from tests.support.javascript import run_script
from tests.support.media import asking_about, media_id, png, uri, wav


@pytest.mark.without_database
def test_the_sdks_upload_files_and_read_them_back(sdk, server, monkeypatch):
    picture, sound, in_an_item, from_javascript = png(), wav(), png(), png()
    clip = LangfuseMedia(content_bytes=sound, content_type="audio/wav")
    sdk.start_observation(name="look", input=asking_about(uri(picture)), metadata={"clip": clip}).end()
    sdk.flush()

    [stored] = server.api.observations()
    assert f"id={media_id(picture)}|source=base64_data_uri@@@" in stored["input"]
    resolved = sdk.resolve_media_references(obj=stored, resolve_with="base64_data_uri")
    assert json.loads(resolved["input"]) == asking_about(uri(picture))
    assert resolved["metadata"]["clip"] == uri(sound, "audio/wav")

    sdk.create_dataset(name="photos")
    photo = LangfuseMedia(content_bytes=in_an_item, content_type="image/png")
    sdk.create_dataset_item(dataset_name="photos", input={"photos": [photo]}, expected_output=photo)
    [item] = sdk.get_dataset("photos").items
    assert item.input["photos"][0].fetch_bytes() == item.expected_output.fetch_bytes() == in_an_item

    monkeypatch.setenv("IMAGE", uri(from_javascript))
    reference, resolved = json.loads(run_script("media.js", server))
    assert media_id(from_javascript) in reference
    assert uri(from_javascript) in resolved
