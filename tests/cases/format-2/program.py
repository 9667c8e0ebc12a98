import json
import os
import sys
from urllib.request import Request, urlopen

body = {"model": "large", "messages": [{"role": "user", "content": sys.argv[1]}]}
headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"}
request = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers)
print(json.load(urlopen(request))["choices"][0]["message"]["content"])
