"""Packages: releases that a project or a user has installed, and that agent tools load."""
