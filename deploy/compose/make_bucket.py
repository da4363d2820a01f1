"""Waits for the S3 server that SPACE_STORE_URL names, and makes the bucket if it is missing."""

import sys
import time

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from space_portal import services

place = services.store()
client = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=place.endpoint)
deadline = time.monotonic() + 120
while True:
    try:
        if place.bucket not in [each["Name"] for each in client.list_buckets().get("Buckets", ())]:
            client.create_bucket(Bucket=place.bucket)
        break
    except (BotoCoreError, ClientError) as error:
        if time.monotonic() > deadline:
            sys.exit(f"The bucket could not be made: {error}")
        time.sleep(1)
