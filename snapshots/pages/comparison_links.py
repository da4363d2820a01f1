"""The addresses of a comparison's parts, which all name the same two ends."""

from dataclasses import dataclass

from django.urls import reverse

from sandboxes.models import Session
from snapshots.comparing.points import Range
from tenants.pages import tags


@dataclass(frozen=True)
class Links:
    session: Session
    span: Range
    # "full" for the page of its own, and otherwise the panel.
    place: str = ""
    view: str = ""
    path: str | None = None
    pin: str = ""

    @property
    def ends(self) -> dict[str, object]:
        new = self.span.new
        other = new.session.pk if new.session != self.session else None
        return {"from": self.span.old.name, "to": new.name, "with": other}

    def page(self, **changed: object) -> str:
        name = "compare" if changed.pop("place", self.place) == "full" else "changes"
        return self._address(name, {"path": self.path, "view": self.view} | changed)

    def part(self, name: str, **more: object) -> str:
        shared = {"place": self.place, "path": self.path, "view": self.view, "pin": self.pin}
        return self._address(f"compare_{name}", shared | more)

    def api(self, name: str, **more: object) -> str:
        return f"/api/v1/sessions/{self.session.pk}/comparison/{name}" + tags.query(**self.ends | more)

    def _address(self, name: str, fields: dict[str, object]) -> str:
        return reverse(f"snapshots:{name}", args=[self.session.pk]) + tags.query(**self.ends | fields)
