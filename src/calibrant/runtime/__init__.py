"""What a running command needs: the store, child processes, signals, servers and workers."""
