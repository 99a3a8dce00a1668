# /etc/runnel/server.yaml on the first of three nodes. The first three lines differ on each.
node-id: a
listen: 10.0.0.1:8080
cluster-listen: 10.0.0.1:7400
join: [10.0.0.1:7400, 10.0.0.2:7400, 10.0.0.3:7400]
bootstrap-expect: 3
# nginx's own address
trusted-proxy: [10.0.0.10]
