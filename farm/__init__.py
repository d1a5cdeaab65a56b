"""All that runs: engines, judging, Ray actors, the coordinator and the command line."""
