"""Manifests, BIDS folders and downloads, read into one record per scan and paired into subjects."""
