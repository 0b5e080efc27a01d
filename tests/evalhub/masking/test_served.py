import zipfile

from tests.evalhub.masking.test_ways_in import ADDRESS, NAME, QUOTING, SAID, planted_export
from tests.support import postgres
from tests.support.api import TRACES, eventually
from tests.support.masking import ERASE, EVERY_KIND, SETTINGS, files_with
from tests.support.pages import signed_in
from tests.support.spans import span


def test_what_is_masked_or_erased_is_in_no_file_log_backup_or_judges_request(server, provider, tmp_path):
    api, pages = server.start().api, signed_in(server)
    provider.connect(api)
    evaluators = api.evaluator(QUOTING), api.judge()
    api.rule(*evaluators)
    check = {"ruleId": api.rule(*evaluators, name="guard", target="request"), "traceId": "a" * 32}
    pages.submit(SETTINGS, **EVERY_KIND)

    api.call("POST", TRACES, planted_export())
    api.ingest(span(user="leaver@example.com", output="a leaver's own words " * 2000), span(output="others' words"))
    api.ingest(span(ADDRESS, id="not an id"))
    api.call("POST", "/api/public/scores", {"name": "n", "value": 1, "sessionId": ADDRESS, "comment": SAID})
    api.call("POST", "/api/v1/checks", check | {"context": {"observation": {"output": SAID}}})
    eventually(lambda: len(api.executions(status="COMPLETED") + api.executions(status="ERROR")) == 6)
    assert api.executions(status="ERROR") == []
    assert postgres.WANTED or files_with("leaver's own", tmp_path)
    pages.submit(ERASE, user_id="leaver@example.com", confirmed="")
    eventually(lambda: api.rows("/api/v1/erasures")[0]["status"] == "COMPLETED")

    assert len(api.observations()) == 2
    assert len(provider.requests) == 4
    assert [request for request in provider.requests if NAME.encode() in request.raw] == []
    if not postgres.WANTED:
        assert server.run("backup", tmp_path / "backup.zip")[0] == 0
        with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
            backup.extractall(tmp_path / "unpacked")
        assert files_with("others' words", tmp_path / "unpacked")
    assert files_with(NAME, tmp_path) == files_with("leaver", tmp_path) == []
