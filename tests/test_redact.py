import base64
import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from runsift.redact import HIDDEN, SUSPECT, redact, redact_value

NAMED = [
    "WANDB_API_KEY={} python train.py",
    "export HF_TOKEN='{}'",
    "HF_TOKEN_2={}",
    "PGPASSWORD={}",
    "MYSQL_PWD={}",
    "COMET_KEY={}",
    "AWS_SECRET_ACCESS_KEY = {}",
    "SLURM_JWT={}",
    "train.py --hf_token {} --lr 3e-4",
    "train.py --hf-token\xa0{}\xa0--lr\xa03e-4",
    "train.py --api-key={} --lr 3e-4",
    "train.py --use_auth_token --password {}",
    "train.py --use_auth_token --password={}",
    "train.py --env HF_TOKEN={}",
    "train.py --env=HF_TOKEN={}",
    "cmd = ['train.py', '--hub_token', '{}', '--lr', '1']",
    "['--use_auth_token', '--db_pass={}']",
    '["--wandb_key",\n  "{}"]',
    "Namespace(hub_token='{}', seed=1)",
    "Namespace(hub_token={}, seed=1)",
    "os.environ['HF_TOKEN'] = '{}'",
    "password: {}",
    "Invalid API key: {}",
    '{{"hub_token":null,"clientSecret":"{}","lr":1}}',
    '{{"credentials": {{"password": "{}"}}}}',
    r'"{{\"api_key\": \"{}\"}}"',
    "  wandb_api_key ................... {}",
    "  hf_token...........{}",
    "Authorization: Bearer {}",
    "authorization: Basic {}",
    "sent Bearer {} to the hub",
    "https://{}@example.org/team/model.git",
    "https://example.org/a?X-Amz-Signature={}",
]
# Built from parts, so that secret scanners do not take this file for a leak.
SHAPED = [
    "hf_" + "aB" * 17,
    "ghp_" + "a1" * 18,
    "github_pat_" + "A1" * 11 + "_" + "b" * 59,
    "sk-" + "proj-" + "Zz9" * 16,
    "AKIA" + "Q7" * 8,
    "xoxb-" + "1234-5678-" + "aB" * 12,
    "eyJ" + "hbGciOiJub25lIn0.eyJhIjoxfQ.c2ln",
    base64.b64encode(json.dumps({"wandb_api_key": "abc"}).encode()).decode(),
    base64.b64encode(json.dumps({"wandb_api_key": "abc"}, indent=2).encode()).decode(),
]
OTHER = [
    ('password="two words \\" more" next', f'password="{HIDDEN}" next'),
    ("password='cut off", f"password='{HIDDEN}"),
    ("password=1234", f"password={HIDDEN}"),
    ("password=a,b;c next", f"password={HIDDEN} next"),
    ("api_keys: ['a', 'b'] next", f"api_keys: [{HIDDEN}] next"),
    ("https://abc:x@example.org/a", f"https://{HIDDEN}@example.org/a"),
    ("redis://:p@ss@example.org:1", f"redis://{HIDDEN}@example.org:1"),
    ("s3://id:with/slash@bucket", f"s3://{HIDDEN}@bucket"),
    ("wandb login " + "0a" * 20, f"wandb login {HIDDEN}"),
    ("-----BEGIN " + "PRIVATE KEY-----\nabc\n-----END", "-----BEGIN " + f"PRIVATE KEY-----{HIDDEN}-----END"),
]
CASES = [
    *((form.format("s3cr3tV4lue"), form.format(HIDDEN)) for form in NAMED),
    *((f"got '{secret}' here", f"got '{HIDDEN}' here") for secret in SHAPED),
    *OTHER,
]


def suspect(text):
    return pc.match_substring_regex(pa.array([text]), SUSPECT)[0].as_py()


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_hides_the_secret_and_nothing_else(text, expected):
    assert redact(text) == expected
    assert redact(expected) == expected
    assert suspect(text)


@pytest.mark.parametrize(
    "text",
    [
        "tokenizer_type .......... GPT2BPETokenizer",
        "max_tokens=5",
        "eos_token='</s>' pad_token=[PAD] --bos_token BOS",
        "consumed tokens: 5",
        "ms/token: 12.5",
        "store_based_barrier_key:7",
        "Added key: store_based_barrier_key:7 to store for rank: 0",
        "KeyError: 'text'",
        "commit: " + "0a" * 20,
        "sha256=" + "0a" * 32,
        "hub_token=None, use_auth_token=True, hub_token=<HUB_TOKEN>",
        "--use_auth_token --lr 1",
        "HF_TOKEN=$HF_TOKEN",
        "password_file=/run/a",
        "forward_pass: done",
        "PWD=/data",
        "in hf_hub_download, hf_transformerconfiguration",
        "task-0123456789abcdefghij",
        "http://example.org:8080/model@v1",
        "c10::DispatchKey::Autograd",
    ],
)
def test_leaves_look_alikes_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "key",
    ["--hf_token", "slurm.jwt", "env.WANDB_API_KEY", "api_keys.0", "api_keys[0]", "hub_token.value", "secrets.db"],
)
def test_a_key_marks_its_value_secret(key):
    assert redact_value(key, "two words") == HIDDEN
    assert suspect(key)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("tokenizer.eos_token", "END"),
        ("hub_token", "None"),
        ("--use_auth_token", "--lr"),
        ("--password=abc", "config.yaml"),
        ("git.commit", "0a" * 20),
    ],
)
def test_other_values_stay(key, value):
    assert redact_value(key, value) == value


def test_a_value_under_a_plain_key_is_still_searched():
    assert redact_value("git.remote", "https://a:b@example.org") == f"https://{HIDDEN}@example.org"


@pytest.mark.parametrize("unit", ["a", "-", " ", ".", "sk-", "://a:", "token", "--token ", "token=,", "\\", "A", ".1"])
def test_long_repetitive_text_is_searched_to_its_end(unit):
    # Long enough that a quadratic pattern would never finish.
    text = "key " + unit * 200_000 + "\npassword=abc"
    assert redact(text).endswith(HIDDEN)
    assert redact_value(text, "") == ""
