"""Jobs that join files to studies: scenarios, the up-tick tour and the benchmark."""
