games: 2112 # three for each test secret
max-new-tokens: 32
