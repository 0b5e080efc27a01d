from tests.support.experiments import DATASETS, ITEMS


def test_items_are_listed_newest_first(api):
    api.call("POST", DATASETS, {"name": "d"})
    for id in "abc":
        api.call("POST", ITEMS, {"datasetName": "d", "id": id, "input": id})

    for query in ({}, {"datasetName": "d"}):
        assert [item["id"] for item in api.call("GET", ITEMS, **query)["data"]] == ["c", "b", "a"]
