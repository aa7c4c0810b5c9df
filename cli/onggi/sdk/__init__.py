"""The public SDK. Import its names from `onggi`; docs/sdk.md describes them."""
