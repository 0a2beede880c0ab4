"""Floors under the rewards that follow the prefix of an endless run. See docs/certificate-endless.md."""
