from tests.sandboxes.driving import Box


def options_for(portal):
    return {
        "E2B_API_URL": portal.url,
        "E2B_SANDBOX_URL": portal.url,
        "E2B_DOMAIN": f"localhost:{portal.port}",
        "E2B_API_KEY": portal.api_key,
        "no_proxy": "*",
    }


def as_session(portal, sandbox, api=None):
    return Box(portal, {"id": sandbox.sandbox_id}, api)
