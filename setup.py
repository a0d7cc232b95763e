"""Packaging: the top-level configs/ folder ships inside the package, so that bare names work anywhere."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["exrec_jax", "exrec_jax.*"]), "exrec_jax.configs"],
    package_dir={"exrec_jax.configs": "configs"},
    package_data={"": ["py.typed", "*.html", "static/*", "*.json", "*.txt", "*.jinja", "*.safetensors"]},
)
