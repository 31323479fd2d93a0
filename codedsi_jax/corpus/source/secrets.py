"""Recognises the files that hold secrets, which are left out whole."""

import re

from codedsi_jax.corpus.source.masking import is_random

_BACKUP = r"(?:~|\.(?:bak|backup|old|orig|save|tmp|\d+))?$"
_DATA = r"(?:ya?ml|json|toml|ini|cfg|conf|properties|xml|csv|tsv|txt|plist|enc)"
_ANY_FILE = re.compile(
    r"/(?:\.env(?:rc)?(?:[._-][^/]*)?|\.secrets?(?:\.[^/]*)?|wp-config\.php)" + _BACKUP
    + r"|/\.(?:ssh|gnupg|aws/(?:sso|cli)|kube|secrets|password-store|config/gcloud)/"
)  # fmt: skip
_DATA_FILE = re.compile(
    rf"""(?:
        \.(?:env(?:\.[\w-]+)?|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|ovpn|secrets?|token
            |tfvars(?:\.json)?|tfstate|kubeconfig|htpasswd|htdigest|publishsettings|har)
      | /[._](?:netrc|git-credentials|gitcookies|npmrc|yarnrc(?:\.yml)?|pypirc|pgpass|dockercfg|s3cfg|boto
            |my\.cnf|mylogin\.cnf|authinfo|msmtprc|fetchmailrc|terraformrc|databrickscfg|flaskenv|dev\.vars
            |vault[-_]token|vault[-_]pass[\w.]*|passwd-s3fs|smbcredentials|erlang\.cookie
            |(?:\w+[._])?history|zhistory|rhistory|histfile|dbshell|viminfo)
      | /(?:id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|ssh_host_\w+_key|g?shadow|htpasswd|kubeconfig|pgpass\.conf
            |fish_history|consolehost_history\.txt|rclone\.conf|credentials\.(?:yml\.enc|tfrc\.json)
            |\.aws/config|\.azure/\w*token\w*\.json|\.docker/config\.json|gh/hosts\.yml|token(?:\.txt|\.json)?|cookies\.txt
            |(?:client_secret|service[-_]?account[-_]?key)[^/]*\.json|service[-_]?account\.json)
      | /(?:[\w.-]*[._-])?(?:secrets?|credentials|creds|passwords|api[-_]?keys?|accesskeys)
            (?:(?:\.[\w-]+)?\.{_DATA})?
      | /(?:[\w.-]*[._-])?(?:password|passwd|passphrase)(?:\.txt)?
      | /secrets/(?!readme|license|makefile|dockerfile|cmakelists|requirements)[\w-]+(?:\.txt)?
    ){_BACKUP}""",
    re.VERBOSE,
)
_KEY_FILE = re.compile(
    r"\s*(?:----[- ]BEGIN |Bag Attributes|PuTTY-User-Key-File|# created: |AGE-SECRET-KEY-)"
)
_PRIVATE = re.compile(r"PRIVATE KEY|Private-Lines|AGE-SECRET-KEY-|Static key")
_SECRET_JSON = (  # Each row is a kind of file, which has all of the row's patterns.
    (r'"type":\s*"(?:service_account|authorized_user)"', r'"(?:private_key|refresh_token)"'),
    (r'"terraform_version"', r'"lineage"|"resources"'),
    (r'"auths"', r'"(?:auth|identitytoken)":\s*"'),
    (r'"(?:github-oauth|gitlab-token|gitlab-oauth|http-basic)":\s*\{', r'"[\w-]+\.[\w.-]+":'),
    (r'"kind":\s*"Secret"', r'"(?:data|stringData)"'),
    (r'"kty"', r'"[dk]":\s*"'),
)


def has_secret_name(path: str, *, is_code: bool) -> bool:
    """`path` starts with the top folder's name. Code counts only under a few names, such as `.env.py`."""
    lower = path.lower()
    top, _, below = lower.partition("/")
    place = f"/{lower}" if top.startswith(".") else f"/{below}"
    return bool(_ANY_FILE.search(place) or (not is_code and _DATA_FILE.search(place)))


def has_secret_content(text: str) -> bool:
    """Whether a file that is no code is a key or a store of credentials, whatever its name."""
    if _KEY_FILE.match(text):
        return bool(_PRIVATE.search(text))
    if text.lstrip().startswith("{"):
        return any(all(re.search(pattern, text) for pattern in kind) for kind in _SECRET_JSON)
    if text.startswith(("apiVersion", "kind", "---")) and "kind: Config\n" in text and "\nusers:" in text:
        return True
    return bool(re.fullmatch(r"[\w+/=.-]{20,512}\s*", text)) and is_random(text.encode())
