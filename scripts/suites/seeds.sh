summary='the shipped specs under a few seeds'
light=true

run() { scripts/seeds 3; }
