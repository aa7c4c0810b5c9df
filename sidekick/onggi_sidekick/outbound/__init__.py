"""Carries an allowed connection to its host, directly or through the company's proxy."""
