"""Prints the licences of the packages installed beside it. The images hold its output."""

import re
import sys
from importlib.metadata import Distribution, distributions

INTRODUCTION = """\
This image holds chipqa and the Python packages below, each unchanged and under its own licence.
A package's source is at https://pypi.org/project/NAME/VERSION/. Debian's packages have their
notices in /usr/share/doc, and /usr/share/common-licenses has the GPL, LGPL and Apache licences.

psycopg and psycopg-binary, the PostgreSQL driver, are under the GNU LGPL, version 3. chipqa only
imports them, so you may replace them in /opt/chipqa with another version or a changed one.

Some packages hold others' work without the text of its licence:

fastapi-offline  Swagger UI (Apache-2.0) and ReDoc (MIT)
psycopg-binary   libpq (PostgreSQL), OpenSSL (Apache-2.0), MIT Kerberos and com_err (MIT),
                 OpenLDAP (OLDAP-2.8), Cyrus SASL (BSD), keyutils and libcrypt (LGPL-2.1)
pysimdjson       simdjson (Apache-2.0)
uvloop           libuv (MIT)
"""
_NOTICE = re.compile(r"(?!.*\.pyc?$)(licen[cs]e|copying|notice)", re.IGNORECASE)


def notices(package: Distribution) -> str:
    files = [file for file in package.files or () if _NOTICE.match(file.name)]
    if not files:
        sys.exit(f"{package.name} comes with no licence")
    texts = (f"--- {file}\n\n{file.read_text()}" for file in files)
    return "\n".join([f"\n{'=' * 80}\n{package.name} {package.version}\n", *texts])


if __name__ == "__main__":
    print(INTRODUCTION)
    for package in sorted(distributions(), key=lambda each: each.name.lower()):
        print(notices(package))
