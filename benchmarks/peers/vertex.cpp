// Times Delphes' VertexFit. Reads tracks.f64 (for each vertex, four times 5 parameters and their
// 5 by 5 covariance), writes vertices.f64, and prints the CPU seconds of the fits.
#include <TrackCovariance/VertexFit.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <vector>

int main() {
  std::ifstream file("tracks.f64", std::ios::binary);
  std::vector<TVectorD*> parameters;
  std::vector<TMatrixDSym*> covariances;
  for (std::array<double, 30> row; file.read(reinterpret_cast<char*>(row.data()), sizeof row);) {
    parameters.push_back(new TVectorD(5, row.data()));
    covariances.push_back(new TMatrixDSym(5, row.data() + 5));
  }
  std::vector<double> found;
  const auto began = std::clock();
  for (size_t first = 0; first < parameters.size(); first += 4) {
    VertexFit fit(4, &parameters[first], &covariances[first]);
    const TVectorD vertex = fit.GetVtx();
    found.insert(found.end(), {vertex[0], vertex[1], vertex[2]});
  }
  std::printf("\n%g\n", double(std::clock() - began) / CLOCKS_PER_SEC);
  std::ofstream("vertices.f64", std::ios::binary)
      .write(reinterpret_cast<char*>(found.data()), found.size() * sizeof(double));
}
