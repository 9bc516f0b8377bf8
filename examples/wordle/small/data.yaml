games: 400000
