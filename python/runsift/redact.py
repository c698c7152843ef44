"""Hide keys, tokens and passwords in anything that quotes input.

A secret is known by the name it is given or by its own shape. Every pattern here either consumes what it scans or
scans a bounded stretch, which keeps the time linear.
"""

import re

HIDDEN = "<redacted>"

_PREFIXES = "hf_|api_org_|gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abeprs]-|AIza|ya29[.]|pypi-|wandb_v1_"

# Valid in RE2 too. Text that does not match is never changed, nor is a value whose key does not match either.
SUSPECT = (
    "(?i:token|key|pass|pwd|secret|credential|auth|jwt|cookie|signature|bearer)"
    f"|://|[?&]sig=|wandb.login|A[KS]IA|eyJ|ewo[gJ]|{_PREFIXES}"
)
_SUSPECT = re.compile(SUSPECT, re.ASCII)

# Group 1, the only group of each pattern, is context that stays.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]+?(?=-----END|\Z)",
        r"""(://)(?:[^\s/'"]+|[^\s/:'"]+:(?!\d+/)[^\s@'"]{1,128})(?=@)""",
        r"(\b[Bb]earer\s)(?![a-z]+\b)[\w.~+/=-]{8,}",
        r"([?&]sig=)[\w%+/=-]{16,}",
        # A W&B key looks like a git commit, so only its context tells.
        r"""(wandb login (?:--relogin )?|\bkey[= ]['"]?)[0-9a-f]{40}\b""",
        # A key has a long unbroken stretch with a digit or capital, which `hf_hub_download` lacks.
        rf"(?<![A-Za-z0-9])()(?:{_PREFIXES})(?=[\w-]{{0,60}}?[A-Za-z0-9]{{16}})(?=[a-z_-]{{0,60}}[A-Z0-9])[\w-]+",
        r"\b()A[KS]IA[A-Z0-9]{16}\b",
        # JSON in base64: a JWT, or the whole configuration that a launcher hands to its workers.
        r"(?<![A-Za-z0-9])()(?:eyJ|ewo[gJ])[\w+/.-]{16,}=*",
    )
]

# These three read a name as snake_case.
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|credential|(?:api|access|private)_?key)s?(?:_|$)"
    r"|(?:token(?:_read|_write)?|jwt|authorization|cookie|(?:^|_)auth|_pwd|(?:amz|goog)_signature)$"
    r"|(?:^|db_|sql_|redis_|smtp_|proxy_|admin_|user_|ssh_?)pass$"
    r"|(?:account|app|auth|client|encryption|license|master|openai|signing|subscription|wandb)_?key$"
)
_POINTER_NAME = re.compile(r"_(?:file|path|dir|name|env|type|length)$")
_VOCABULARY_NAME = re.compile(
    r"(?:^|_)(?:[be]os|eo[dt]|pad|unk|sep|cls|mask|prefix|suffix|middle|start|end|stop|special|image|video|audio"
    r"|per|first|next|last|unexpected)_token$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KEY_VARIABLE = re.compile(r"[A-Z0-9]_KEY$")

_BLANK = r"[^\S\r\n]"
_NAME = re.compile(
    r"(?<![\w-])(?:"
    rf"""(?P<flag>-[\w-]+)(?:\\?['"],\s*|{_BLANK}+)(?![\s=:]|\\?['"]?--)"""
    rf"""|(?P<name>(?:(?i:api|access)[ .])?[\w-]+)\\?['"]?\]?{_BLANK}*(?:=(?!=)|:(?!:)|\.{{3,}}){_BLANK}*)"""
)
_VALUE = re.compile(
    r"""\\"(?P<escaped>(?:(?!\\").)*)"""
    r"""|[bfru]?"(?P<double>(?:\\.|[^"\n])*)"""
    r"""|[bfru]?'(?P<single>(?:\\.|[^'\n])*)"""
    r"""|\[(?P<list>['"][^\]\n]*)"""
    r"""|(?P<constant>None|null|[Tt]rue|[Ff]alse)(?=[,;)\]}])"""
    r"""|(?:(?i:bearer|basic|token) )?(?P<bare>(?!\{|--|\[<)[^\s'"]*[^\s'",;)\]}\\])"""
)
_NO_SECRET = re.compile(r"|(?i:none|null|true|false)|<[^<>]*>|\*+|\$[A-Z_]+|\$\{\w+\}")
_COUNT = re.compile(r"-?\d{1,7}(?:\.\d+)?")
# List positions, and the wrapper that W&B puts round each setting.
_PATH_TAIL = re.compile(r"(?:\.\d{1,9}|\[\d{1,9}\]|\.value){1,4}$")


def redact(text: str) -> str:
    """Return `text` with each secret in it replaced by `<redacted>`."""
    if not _SUSPECT.search(text):
        return text
    for shape in _SHAPES:
        text = shape.sub(rf"\1{HIDDEN}", text)
    pieces, copied, position = [], 0, 0
    while named := _NAME.search(text, position):
        name, position = named["flag"] or named["name"], named.end()
        if _names_secret(name) and (value := _VALUE.match(text, position)):
            group = value.lastgroup or 0
            if _could_be_secret(name, value[group]):
                pieces += [text[copied : value.start(group)], HIDDEN]
                copied = value.end()
            position = value.end()
    return "".join(pieces) + text[copied:]


def redact_value(key: str, value: str) -> str:
    """Redact a value stored apart from its name. `key` is a dotted path, or the argument before it in a command."""
    name = _PATH_TAIL.sub("", key)
    is_next_flag = key.startswith("-") and value.startswith("--")
    if "=" not in name and not is_next_flag and _names_secret(name) and _could_be_secret(name, value):
        return HIDDEN
    return redact(value)


def _names_secret(name: str) -> bool:
    if not _SUSPECT.search(name):
        return False
    snake = "_".join(_WORD.findall(name)).lower()
    if _POINTER_NAME.search(snake) or _VOCABULARY_NAME.search(snake):
        return False
    return bool(_SECRET_NAME.search(snake) or _KEY_VARIABLE.search(name))


def _could_be_secret(name: str, value: str) -> bool:
    # "ms/token: 12.5" is a measurement, while "password: 1234" is a password.
    is_count = name.lower().endswith("token") and _COUNT.fullmatch(value)
    return not (is_count or _NO_SECRET.fullmatch(value))
