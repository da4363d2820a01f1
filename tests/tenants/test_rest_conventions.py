import json
from base64 import b64encode

import pytest
from django.test import RequestFactory
from rest_framework import serializers

from tenants.actions.api_keys import create_api_key
from tenants.api import views
from tenants.api.exceptions import as_space_error
from tenants.api.formats import encode_json
from tenants.api.serializers import StrictSerializer, query, validated
from tenants.models import ApiKey

KEYS = "/api/v1/api-keys"
CURL_DEFAULT = "application/x-www-form-urlencoded"


@pytest.fixture
def api(owner, by_key):
    client = by_key(owner)
    client.raise_request_exception = False
    return client


@pytest.mark.parametrize("content_type", ["application/json", CURL_DEFAULT, "text/plain"])
def test_json_is_taken_whatever_it_is_called(api, content_type):
    reply = api.post(KEYS, '{"name": "a=b&é"}', content_type, headers={"Accept": "text/html"})
    assert (reply.status_code, reply.json()["name"]) == (201, "a=b&é")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("", "name: This field is required"),
        ("{", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        ("[]", "JSON object"),
        ("null", "JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('{"name": ' + "9" * 10_000 + "}", "not valid JSON", id="long-number"),
        ('{"name": NaN}', "finite"),
        ('{"name": 1e999}', "finite"),
        ('{"name": "ok", "nmae": 1}', "nmae: Unknown field"),
        ('{"name": "ok", "id": 1}', "id: Unknown field"),
        (r'{"\ud800": 1}', "Unknown field"),
        (r'{"name": "a\u0000"}', "name: Null"),
        (r'{"name": "a\udcff"}', "name: Surrogate"),
        (r'{"name": "a\nb"}', "one line"),
        ('{"name": {"a": 1}}', "name: Not a valid string"),
    ],
)
def test_bad_input_is_a_400_that_says_why_and_changes_nothing(api, body, said):
    reply = api.generic("POST", KEYS, body, CURL_DEFAULT)
    assert reply.status_code == 400
    assert said in reply.json()["error"]["message"]
    assert ApiKey.objects.count() == 1


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/api/v1/nothing", 404, "not_found"),
        ("POST", f"{KEYS}/", 404, "not_found"),
        ("DELETE", f"{KEYS}/not-an-id", 404, "not_found"),
        ("PUT", KEYS, 405, "method_not_allowed"),
        ("GET", f"{KEYS}?limit=0", 400, "invalid"),
        ("GET", f"{KEYS}?limit=1001", 400, "invalid"),
        ("GET", f"{KEYS}?cursor=%00", 400, "invalid"),
        ("GET", f"{KEYS}?cursor={b64encode(b'p=yesterday').decode()}", 400, "invalid"),
    ],
)
def test_every_error_has_one_shape(api, method, path, status, code):
    reply = api.generic(method, path, headers={"Accept": "text/html"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


def test_a_crash_has_that_shape_too_and_tells_nothing(api, monkeypatch):
    monkeypatch.setattr(views, "visible_api_keys", lambda member: {}["private"])
    reply = api.get(KEYS)
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "internal")
    assert "private" not in reply.text


def test_pages_give_each_row_once_newest_first_while_more_arrive(api, owner):
    for number in range(6):
        create_api_key(owner, str(number))
    names, url = [], f"{KEYS}?limit=2"
    while url:
        page = api.get(url).json()
        names += [key["name"] for key in page["results"]]
        url = page["next"]
        create_api_key(owner, "Later")
    assert names == ["5", "4", "3", "2", "1", "0", "Test"]


class Limits(StrictSerializer):
    cpus = serializers.IntegerField()


class Nested(StrictSerializer):
    limits = Limits(required=False)
    hosts = serializers.ListField(child=serializers.CharField(), required=False)
    env = serializers.DictField(required=False)


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"limits": {"cpus": "many"}}, "limits.cpus"),
        ({"limits": {"gpus": 1}}, "limits.gpus"),
        ({"limits": 1}, "limits"),
        ({"hosts": ["a", None]}, "hosts.1"),
        ({"env": {"A\0": ""}}, "env"),
        ({"env": {"\udcff": ""}}, "env"),
    ],
)
def test_a_nested_field_is_named_by_its_path(data, field):
    with pytest.raises(serializers.ValidationError) as refused:
        validated(Nested, data)
    assert as_space_error(refused.value).field == field


def test_a_file_name_that_is_not_utf8_survives_the_query_and_the_reply():
    name = query(RequestFactory().get("/?path=caf%C3%A9%5C%FF"))["path"]
    assert name.encode(errors="surrogateescape") == b"caf\xc3\xa9\\\xff"
    assert json.loads(encode_json([name]).decode()) == [name]
