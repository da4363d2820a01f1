class Session:
    def __init__(self, portal, **options):
        created = portal.api.post("/sessions", json=options)
        assert created.status_code == 201, f"{created.text}\n{portal.log[-4000:]}"
        self.api, self.details = portal.api, created.json()
        self.path = f"/sessions/{self.details['id']}"

    def post(self, action, **body):
        reply = self.api.post(f"{self.path}/{action}", json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def run(self, command):
        """Stops at the first line that fails."""
        result = self.post("commands", command=f"set -e\n{command}")
        assert result["exit_code"] == 0, result
        return result["stdout"].strip()
