-- uses: current_run
return current_run(KEYS[1], KEYS[2])
