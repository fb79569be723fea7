"""What the runner needs: workers, clusters, shards, the judge's hearing and publishing."""
