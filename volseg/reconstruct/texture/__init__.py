"""A texture map from the photographs."""

from volseg.reconstruct.texture.paint import check_texture_size, texture_mesh

__all__ = ["check_texture_size", "texture_mesh"]
