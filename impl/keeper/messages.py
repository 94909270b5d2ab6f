"""The JSON objects that go over the wire and into the journal."""

import json
from typing import Any

Message = dict[str, Any]

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
