"""Call an API with a token that the sandbox never sees: API_TOKEN=... python examples/credential.py URL"""

import os
import sys
from urllib.parse import urlsplit

from space_client import Client

url = sys.argv[1]

with Client() as client:
    hosts = [urlsplit(url).netloc]
    credential = client.create_credential("example", os.environ["API_TOKEN"], hosts=hosts, env="API_TOKEN")
    try:
        with client.create_session(credentials=["example"], env={"URL": url}) as session:
            print("The sandbox has:", session.run("echo $API_TOKEN").stdout, end="")
            reply = session.run('curl -fsS -H "Authorization: Bearer $API_TOKEN" "$URL"').check()
            print("The API says:", reply.stdout)
    finally:
        client.delete_credential(credential.id)
