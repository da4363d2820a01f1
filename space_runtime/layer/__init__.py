"""Between folders on disk and trees in the store. The folders may be written by hostile code."""

from space_runtime.layer.in_use import InUse, in_use_by
from space_runtime.layer.layers import Layer, capture_folder, restore_folder
from space_runtime.layer.removal import remove_tree

__all__ = ["InUse", "Layer", "capture_folder", "in_use_by", "remove_tree", "restore_folder"]
