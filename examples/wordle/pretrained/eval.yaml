max-new-tokens: 1024
