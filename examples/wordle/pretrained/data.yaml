games: 20000
