"""Onggi: remote coding sessions in sandboxes that you host."""
