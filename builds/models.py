import json
from typing import Any

from django.db import models

from sandboxes.models import Template
from tenants import keys
from tenants.models import ApiKey, Member


class Origin(models.TextChoices):
    TEMPLATE = "template"
    SNAPSHOT = "snapshot"
    IMAGE = "image"
    ARCHIVE = "archive"


class Build(models.Model):
    """How a template is made, and for whom. The job lives here, so no restart loses it."""

    template = models.OneToOneField(Template, on_delete=models.CASCADE, primary_key=True)
    origin = models.CharField(max_length=16, choices=Origin.choices)
    origin_name = models.CharField(max_length=500)
    # It runs with the rights of whoever asked, as they are then.
    member = models.ForeignKey(Member, on_delete=models.SET_NULL, null=True, related_name="+")
    key = models.ForeignKey(ApiKey, on_delete=models.SET_NULL, null=True, related_name="+")
    by_key = models.BooleanField()
    sealed_recipe = models.BinaryField()
    attempts = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.template)

    def recipe(self) -> dict[str, Any]:
        return dict(json.loads(keys.unwrap(self.template.tenant, self.sealed_recipe)))

    def set_recipe(self, recipe: dict[str, Any]) -> None:
        self.sealed_recipe = keys.wrap(self.template.tenant, json.dumps(recipe).encode())


class LogPiece(models.Model):
    """Under the tenant's key, like all that a sandbox wrote."""

    template = models.ForeignKey(Template, on_delete=models.CASCADE, related_name="log")
    end = models.PositiveIntegerField()  # In characters of the whole log.
    sealed_text = models.BinaryField()

    def __str__(self) -> str:
        return f"The log of {self.template_id} up to {self.end}"
